"""A Celery task that charges an order. With SEND_KEY set, it sends the order as the idempotency key."""

import json
import os
import urllib.request

from celery import Celery

app = Celery("shop", broker=os.environ["REDIS_URL"])


# With `acks_late`, the job of a worker that is killed comes again, once Celery's visibility timeout of an hour is over.
@app.task(acks_late=True, autoretry_for=(OSError,), retry_backoff=True, max_retries=None)
def charge(order: str) -> None:
    headers = {"Idempotency-Key": order} if os.environ.get("SEND_KEY") else {}
    request = urllib.request.Request(f"{os.environ['PAY_URL']}/charges", json.dumps({"order": order}).encode(), headers)
    urllib.request.urlopen(request, timeout=30).close()


if __name__ == "__main__":
    app.send_task("shop.charge", ["order-1"])
