import { verify } from "./verify.mjs";

const SCHEME = "standard";
const SIGNATURE_HEADER = "webhook-signature";

/**
 * Throws unless the request was signed with `secret` in the last five minutes.
 *
 * @param {string} secret
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body In Express, from `express.raw({ type: "application/json" })`.
 */
export function checkWebhook(secret, headers, body) {
  verify(SCHEME, [secret], headers, body, SIGNATURE_HEADER);
}
