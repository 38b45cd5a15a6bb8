"""Charges an order through stripe-python. With the argument `key`, the order is the idempotency key."""

import sys

import stripe

options: stripe.RequestOptions = {"idempotency_key": "order-1"} if "key" in sys.argv else {}
stripe.StripeClient("sk_test_made_up").v1.payment_intents.create({"amount": 500, "currency": "eur"}, options)
