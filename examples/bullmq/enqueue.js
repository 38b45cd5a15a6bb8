// Puts one order in the queue.
import { Queue } from "bullmq";

const queue = new Queue("charges", { connection: { url: process.env.REDIS_URL } });
await queue.add("charge", { order: "order-1" }, { attempts: 15, backoff: { type: "exponential", delay: 1000 } });
await queue.close();
