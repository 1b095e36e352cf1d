// Logs in to each address on stdin with the TypeScript SDK, and prints why it could not, or null.
import { createInterface } from "node:readline";

const first = process.argv[2] === "1";
const { auth, extractWWWAuthenticateParams } = await import(
  first ? "@modelcontextprotocol/sdk/client/auth.js" : "@modelcontextprotocol/client"
);
const redirectUrl = "http://127.0.0.1:17463/callback";

async function logIn(serverUrl) {
  const kept = {};
  const provider = {
    redirectUrl,
    clientMetadata: { client_name: "sdk", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    state: () => "a-state",
    redirectToAuthorization: (url) => void (kept.page = url),
  };
  for (const name of ["ClientInformation", "Tokens", "CodeVerifier", "DiscoveryState"]) {
    provider[`save${name}`] = (value) => void (kept[name] = value);
    provider[name[0].toLowerCase() + name.slice(1)] = () => kept[name];
  }
  const options = { serverUrl, ...extractWWWAuthenticateParams(await fetch(serverUrl)) };
  await auth(provider, options);
  const page = await fetch(kept.page, { redirect: "manual" });
  const back = new URL(page.headers.get("location")).searchParams;
  await auth(provider, { ...options, authorizationCode: back.get("code"), iss: back.get("iss") ?? undefined });
  const reply = await fetch(serverUrl, { headers: { Authorization: `Bearer ${kept.Tokens.access_token}` } });
  if (reply.status === 401) throw new Error("the token is refused");
}

for await (const url of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await logIn(url).then(() => null, String)));
}
