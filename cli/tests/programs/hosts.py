"""A job with built-in addresses, which does what its arguments name. It must run where no other machine can be reached."""

import http.client
import json
import os
import smtplib
import socket
import ssl
import sys
import urllib.request
from email.message import EmailMessage


def https(key=None):
    connection = http.client.HTTPSConnection("api.pay.test")
    connection.request("GET", "/prices")
    connection.getresponse().read()
    first = connection.sock
    connection.request("POST", "/charges", '{"order": 1}', {"Idempotency-Key": key} if key else {})
    reply = connection.getresponse().read().decode()
    open("answer", "w").write(f"{reply} {'kept' if connection.sock is first else 'lost'}")


def pinned():
    http.client.HTTPSConnection("api.pay.test", context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).request("POST", "/charges")


def silent():
    socket.create_connection(("db.shop.test", 3306)).recv(1)


def binary():
    connection = socket.create_connection(("queue.shop.test", 5672))
    connection.sendall(b"AMQP\0\0\x09\x01")
    connection.recv(1)


def mail(how, *recipients):
    context = ssl.create_default_context()
    if how == "tls":
        server = smtplib.SMTP_SSL("mail.shop.test", 465, "shop.test", context=context)
    else:
        server = smtplib.SMTP("mail.shop.test", 587, "shop.test")
        server.starttls(context=context)
    server.login("shop", "MADEUP-login")
    for recipient in recipients:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = "shop@shop.test", recipient, "Your order"
        message.set_content("Thanks.\n.\n..and more")
        server.send_message(message)
    server.quit()


def link():
    next_step = json.load(urllib.request.urlopen(f"{os.environ['API']}/link"))["next"]
    urllib.request.urlopen(next_step, b"{}")


def linking_server():
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"next": f"{url}/charges"}).encode())

        do_POST = do_GET

    server = HTTPServer(("127.0.0.1", 0), Handler)
    url = f"http://127.0.0.1:{server.server_port}"
    print(url, flush=True)
    server.serve_forever()


globals()[sys.argv[1]](*sys.argv[2:])
