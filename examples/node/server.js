// A webhook that credits each deposit to an account. Its argument says how it tells a new deposit from a repeat.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
// A connection that breaks fails its query, and the handler answers for that.
pool.on("connect", (client) => client.on("error", () => {})).on("error", () => {});

/** @type {Record<string, (client: pg.PoolClient, id: string) => Promise<boolean>>} */
const isNew = {
  // The bug: the transaction does not see another's entry until that is committed.
  check: async (client, id) => (await client.query("SELECT 1 FROM entries WHERE deposit = $1", [id])).rowCount === 0,
  // This waits for the other's transaction, and then finds the claim taken.
  claim: async (client, id) =>
    (await client.query("INSERT INTO claims VALUES ($1) ON CONFLICT DO NOTHING", [id])).rowCount === 1,
};

/** @param {{id: string, cents: number}} deposit */
async function credit({ id, cents }) {
  const client = await pool.connect();
  try {
    await client.query("BEGIN");
    if (await isNew[process.argv[2]](client, id)) {
      await client.query("INSERT INTO entries VALUES ($1, $2)", [id, cents]);
      await client.query("UPDATE accounts SET cents = cents + $1", [cents]);
    }
    await client.query("COMMIT");
    client.release();
  } catch (error) {
    client.release(true);
    throw error;
  }
}

createServer((request, response) => {
  json(request)
    .then(credit)
    .then(
      () => response.writeHead(204).end(),
      (error) => response.writeHead(503).end(error.message),
    );
}).listen(Number(process.env.PORT), "127.0.0.1");
