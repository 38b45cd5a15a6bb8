"""The queues of moto. `serve PORT` starts it, `reset` makes them anew, and `audit` counts their messages."""

import json
import os
import sys
import urllib.request
from typing import Any

QUEUES: dict[str, dict[str, str]] = {"orders": {}, "orders.fifo": {"FifoQueue": "true"}}


def serve(port: int) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", port, DomainDispatcherApplication(create_backend_app), threaded=True)
    # The command ends once the port is open, and retrial ends the server after the search.
    if os.fork() == 0:
        server.serve_forever()


def ask(operation: str, **request: Any) -> Any:
    """Speaks to SQS without boto3, which takes a second to import."""
    headers = {
        "Authorization": "AWS4-HMAC-SHA256 Credential=unused/20300101/us-east-1/sqs/aws4_request",
        "Content-Type": "application/x-amz-json-1.0",
        "X-Amz-Target": f"AmazonSQS.{operation}",
    }
    sent = urllib.request.Request(os.environ["SQS_URL"], json.dumps(request).encode(), headers)
    with urllib.request.urlopen(sent) as response:
        return json.load(response)


def count(url: str) -> int:
    return int(ask("GetQueueAttributes", QueueUrl=url, AttributeNames=["All"])["Attributes"]["ApproximateNumberOfMessages"])


def main() -> None:
    if sys.argv[1] == "serve":
        serve(int(sys.argv[2]))
    elif sys.argv[1] == "reset":
        urllib.request.urlopen(f"{os.environ['SQS_URL']}/moto-api/reset", b"").close()
        for name, attributes in QUEUES.items():
            ask("CreateQueue", QueueName=name, Attributes=attributes)
    elif (messages := sum(map(count, ask("ListQueues")["QueueUrls"]))) != 1:
        sys.exit(f"the queues hold {messages} messages")


if __name__ == "__main__":
    main()
