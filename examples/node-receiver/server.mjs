// A complete receiver: WEBHOOK_SECRETS=whsec_… node server.mjs

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

import { SCHEMES, VerificationError, verify } from "./verify.mjs";

const MOST_BYTES = 2 * 1024 * 1024;

const setting = (/** @type {string} */ name, fallback = "") => process.env[name]?.trim() || fallback;
const scheme = setting("WEBHOOK_SCHEME", "standard").toLowerCase();
const secrets = setting("WEBHOOK_SECRETS").split(",").map((secret) => secret.trim()).filter(Boolean);
if (!SCHEMES.includes(scheme)) throw new Error(`WEBHOOK_SCHEME must be one of ${SCHEMES.join(", ")}`);
if (secrets.length === 0) throw new Error("WEBHOOK_SECRETS must hold the endpoint's secret");

/**
 * Stands for a table with a unique key, from which a worker takes events after the answer has gone.
 * @type {Set<string>}
 */
const inbox = new Set();

/**
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<[status: number, text?: string]>}
 */
async function receive(request) {
  const length = Number(request.headers["content-length"]);
  if (!(length <= MOST_BYTES)) return [413, "expected a content-length of at most 2 MiB"];
  const body = await buffer(request);
  const deliveryId = verify(scheme, secrets, request.headers, body);

  /** @type {{ id?: string, type?: string, test?: boolean } | null} */
  const event = JSON.parse(body.toString());
  if (!event?.id || !event.type) return [400, "expected an endpoint with body: envelope"];

  const key = deliveryId ?? event.id;
  // A test event tells of nothing that happened. This mark is signed, and the webhook-test header is not.
  if (event.test) {
    console.log("test", key, event.type);
    return [204];
  }
  console.log(inbox.has(key) ? "duplicate" : "verified", key, event.type);
  inbox.add(key);
  return [204];
}

const server = createServer(async (request, response) => {
  try {
    const [status, text] = await receive(request);
    response.writeHead(status).end(text);
  } catch (error) {
    if (error instanceof VerificationError) return response.writeHead(401).end(error.message);
    console.error(error);
    response.writeHead(500).end();
  }
});

server.listen(Number(setting("PORT", "3000")), setting("WEBHOOK_HOST", "127.0.0.1"), () => {
  const { address, port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`listening on http://${address}:${port}`);
});
