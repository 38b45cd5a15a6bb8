"""A JetStream consumer that charges each order. With `key` it sends an idempotency key, and with `publish` it adds an order."""

import asyncio
import os
import sys
import urllib.request

import nats
from nats.aio.msg import Msg


async def charge(message: Msg) -> None:
    headers = {"Idempotency-Key": message.data.decode()} if "key" in sys.argv else {}
    urllib.request.urlopen(urllib.request.Request(f"{os.environ['PAY_URL']}/charges", message.data, headers)).close()
    await message.ack()


async def main() -> None:
    stream = (await nats.connect("nats://127.0.0.1:8424")).jetstream()
    await stream.add_stream(name="orders", subjects=["orders"])
    if "publish" in sys.argv:
        await stream.publish("orders", b"order-1")
    else:
        await stream.subscribe("orders", queue="shop", cb=charge, manual_ack=True)
        await asyncio.Event().wait()


asyncio.run(main())
