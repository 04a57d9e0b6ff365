import { createPublicKey, verify } from "node:crypto";

/**
 * Throws unless the request was signed for `publicKey` in the last five minutes.
 *
 * @param {string} publicKey It starts with `whpk_`.
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body In Express, from `express.raw({ type: "application/json" })`.
 */
export function checkWebhook(publicKey, headers, body) {
  const header = (/** @type {string} */ name) => String(headers[`webhook-${name}`] ?? "");
  const [id, timestamp] = [header("id"), header("timestamp")];
  if (!/^\d+$/.test(timestamp) || Math.abs(Date.now() / 1000 - Number(timestamp)) > 300) {
    throw new Error("the timestamp is not within five minutes of this machine's clock");
  }
  // Dots part what is signed, so an id with one could take in the start of a signed body.
  if (id.includes(".")) throw new Error("the webhook-id header holds a dot");

  const x = Buffer.from(publicKey.replace(/^whpk_/, ""), "base64").toString("base64url");
  const key = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  const signed = Buffer.concat([Buffer.from(`${id}.${timestamp}.`), body]);
  const given = header("signature").split(" ").filter((entry) => entry.startsWith("v1a,"));
  if (!given.slice(0, 10).some((entry) => verify(null, signed, key, Buffer.from(entry.slice(4), "base64")))) {
    throw new Error("no signature matches; check the public key");
  }
}
