// Charges an order through stripe-node. With the argument `key`, the order is the idempotency key.

import Stripe from "stripe";

const options = process.argv.includes("key") ? { idempotencyKey: "order-1" } : undefined;
await new Stripe("sk_test_made_up").paymentIntents.create({ amount: 500, currency: "eur" }, options);
