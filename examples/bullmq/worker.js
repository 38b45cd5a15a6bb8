// A BullMQ worker that charges an order. With SEND_KEY set, it sends the order as the idempotency key.
import { Worker } from "bullmq";

/** @param {import("bullmq").Job<{order: string}>} job */
async function charge({ data }) {
  const headers = process.env.SEND_KEY ? { "Idempotency-Key": data.order } : {};
  const response = await fetch(`${process.env.PAY_URL}/charges`, { method: "POST", headers, body: JSON.stringify(data) });
  if (!response.ok) throw new Error(`status ${response.status}`);
}

const worker = new Worker("charges", charge, { connection: { url: process.env.REDIS_URL } });
process.on("SIGTERM", () => worker.close());
