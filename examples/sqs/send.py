"""Sends the order named on its input to the SQS queue named by its argument."""

import os
import sys

import boto3


def main() -> None:
    order, queue = sys.stdin.read().strip(), sys.argv[1]
    sqs = boto3.client("sqs", endpoint_url=os.environ["SQS_URL"], region_name="us-east-1")
    url = sqs.get_queue_url(QueueName=queue)["QueueUrl"]
    # Only a FIFO queue takes these, and drops a message whose id it has seen.
    ids = {"MessageGroupId": "orders", "MessageDeduplicationId": order} if queue.endswith(".fifo") else {}
    sqs.send_message(QueueUrl=url, MessageBody=order, **ids)


if __name__ == "__main__":
    main()
