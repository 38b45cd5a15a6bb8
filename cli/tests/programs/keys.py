"""Uses Redis in every way that a proxy could harm, in the protocol that its argument names, and notes each reply."""

import os
import sys
import threading
import time

import redis

client = redis.Redis.from_url(os.environ["REDIS"], protocol=int(sys.argv[1]))
replies = [client.set("blob", bytes(range(256)) * 4096), len(client.get("blob")), client.get("missing")]

pipeline = client.pipeline(transaction=False)
for number in range(100):
    pipeline.rpush("numbers", number)
replies.append(pipeline.lpop("blob").execute(raise_on_error=False))

replies.append(client.pipeline().incr("count").hset("order:1", "cents", 500).hgetall("order:1").execute())
with client.pipeline() as watching:
    watching.watch("count")
    client.incr("count")
    watching.multi()
    try:
        watching.set("count", 0).execute()
    except redis.WatchError as error:
        replies.append(error)

script = client.register_script("return {redis.call('incrby', KEYS[1], ARGV[1]), {false, 'nested'}}")
replies += [script(["count"], [5]), client.zadd("scores", {"a": 1.5}), client.zrange("scores", 0, -1, withscores=True)]

subscriber = client.pubsub()
subscriber.subscribe("news", "more")
replies += [subscriber.get_message(timeout=60) for _ in range(2)]
replies += [client.publish("news", "hello"), subscriber.get_message(timeout=60)]

threading.Thread(target=lambda: (time.sleep(0.5), client.rpush("jobs", "job-1"))).start()
replies += [client.blpop(["nothing"], 0.1), client.blpop(["jobs"], 60)]
open("answer", "w").write("\n".join(map(repr, replies)))
