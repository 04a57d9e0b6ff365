import { createHmac, timingSafeEqual } from "node:crypto";

export const SCHEMES = ["standard", "timestamp-body", "timestamp-id-body"];
const TOLERANCE_SECONDS = 300;

export class VerificationError extends Error {}

/**
 * Throws unless one of `secrets` signed this request in the last five minutes.
 *
 * @param {string} scheme
 * @param {string[]} secrets Both the old and the new one, during a rotation.
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body The bytes as they arrived, before any parsing.
 * @param {string} [signatureHeader] The endpoint's `signature_header`, under the timestamp schemes.
 * @returns {string | undefined} The delivery id, if the scheme signs it.
 */
export function verify(scheme, secrets, headers, body, signatureHeader = "x-signature") {
  if (!SCHEMES.includes(scheme)) throw new TypeError(`the scheme must be one of ${SCHEMES.join(", ")}`);
  if (!Array.isArray(secrets)) throw new TypeError("give an array of secrets, even if there is only one");

  const header = (/** @type {string} */ name) => {
    const value = headers[name.toLowerCase()];
    if (typeof value !== "string") throw new VerificationError(`the ${name} header is missing`);
    return value;
  };
  const standard = scheme === "standard";
  const entries = standard ? header("webhook-signature").split(" ") : header(signatureHeader).split(",");
  const labelled = (/** @type {string} */ label) =>
    entries.filter((entry) => entry.startsWith(label)).map((entry) => entry.slice(label.length));

  const timestamp = standard ? header("webhook-timestamp") : (labelled("t=")[0] ?? "");
  if (!/^\d+$/.test(timestamp) || Math.abs(Date.now() / 1000 - Number(timestamp)) > TOLERANCE_SECONDS) {
    throw new VerificationError("the timestamp is not within five minutes of this machine's clock");
  }
  const id = scheme === "timestamp-body" ? undefined : header("webhook-id");
  // Dots part what is signed, so an id with one could take in the start of a signed body.
  if (id?.includes(".")) throw new VerificationError("the webhook-id header holds a dot");

  const parts = standard ? [id, timestamp] : id === undefined ? [timestamp] : [timestamp, id];
  const given = labelled(standard ? "v1," : "v1=").map((signature) => Buffer.from(signature));
  for (const secret of secrets) {
    const key = standard ? Buffer.from(secret.replace(/^whsec_/, ""), "base64") : Buffer.from(secret);
    if (key.length === 0) throw new TypeError("a secret is empty, so anyone could sign");
    const hmac = createHmac("sha256", key).update(`${parts.join(".")}.`).update(body);
    const expected = Buffer.from(hmac.digest(standard ? "base64" : "hex"));
    if (given.some((one) => one.length === expected.length && timingSafeEqual(one, expected))) return id;
  }
  throw new VerificationError("no signature matches; check the secret and the scheme");
}
