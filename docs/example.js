// An application that sends billed email through Resend and records payments. Needs `npm install pg`,
// and DATABASE_URL (a user in postage_app), RESEND_API_KEY and MAIL_FROM in the environment.
//
//   node example.js send acme welcome-ada ada@example.com
//   node example.js pay order-1001 19.90 ada@example.com
const { Pool } = require('pg');

const { DATABASE_URL, RESEND_API_KEY, MAIL_FROM, RESEND_BASE_URL = 'https://api.resend.com' } = process.env;
const db = new Pool({ connectionString: DATABASE_URL });
const call = async (sql, values) => (await db.query(sql, values)).rows[0];

// After any failure, call it again with the same key. Resend remembers an idempotency key for 24 hours.
async function send(wallet, key, to) {
  const message = await call(`SELECT * FROM postage.reserve($1, $2, 'email', $3)`, [wallet, key, to]);
  if (message.status !== 'reserved') return message;
  const { reference } = message;

  const response = await fetch(`${RESEND_BASE_URL}/emails`, {
    method: 'POST',
    headers: {
      Authorization: `Bearer ${RESEND_API_KEY}`,
      'Content-Type': 'application/json',
      'Idempotency-Key': reference,
    },
    body: JSON.stringify({
      from: MAIL_FROM,
      to: [to],
      subject: 'Welcome',
      text: 'Thank you for signing up.',
      tags: [{ name: 'postage_ref', value: reference }],
    }),
  });
  const answer = await response.text();
  // Cancel only what surely never left. In doubt the hold stays, until an event or its expiry settles it.
  if (response.status === 422) return call('SELECT * FROM postage.cancel($1)', [reference]);
  if (!response.ok) throw new Error(`Resend answered ${response.status}: ${answer}`);
  return call(`SELECT * FROM postage.mark_sent($1, 'mail', $2)`, [reference, JSON.parse(answer).id]);
}

// In your application, run this in the transaction that marks the order as paid.
// The amount is a string, so that it never passes through a float.
function pay(payment, amount, to) {
  return call(`SELECT * FROM postage.record_payment($1, $2, 'USD', $3)`, [payment, amount, to]);
}

async function main(command, ...args) {
  const run = new Map([['send', send], ['pay', pay]]).get(command);
  if (run?.length !== args.length) throw new Error('usage: send WALLET KEY TO | pay PAYMENT AMOUNT TO');
  console.log(JSON.stringify(await run(...args)));
}

main(...process.argv.slice(2))
  .catch((error) => {
    console.error([error.code, error.message, error.hint].filter(Boolean).join('\n'));
    process.exitCode = 1;
  })
  .finally(() => db.end());
