// Checks the service's own books: the one deposit has been credited once.
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const [{ cents }] = (await pool.query("SELECT cents FROM accounts")).rows;
await pool.end();
if (cents !== "2500") {
  console.error(`the account holds ${cents} cents`);
  process.exitCode = 1;
}
