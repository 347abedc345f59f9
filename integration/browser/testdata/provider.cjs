// An OpenID provider on loopback. It prints its URL, and then takes one line of JSON after another from standard input:
// {"redirects": [...], "life": SECONDS} sets it up anew, with a new key. It answers each with "ready", and ends with its input.
const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { createInterface } = require("node:readline");

const scopes = ["tag:management", "tag:administrator", "configure:*/app.*", "write:*/*", "read:*/app.*", "write:*/amq.topic/eu.*"].map((scope) => "mq." + scope);

function settings({ redirects, life }) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  return {
    jwks: { keys: [{ ...key, kid: randomUUID(), use: "sig" }] },
    cookies: { keys: [randomUUID()] },
    scopes: ["openid", ...scopes],
    clients: [
      { client_id: "app", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] },
      { client_id: "mq", token_endpoint_auth_method: "none", grant_types: ["authorization_code", "refresh_token"], redirect_uris: redirects },
    ],
    issueRefreshToken: () => true,
    features: {
      devInteractions: { enabled: false }, // whose pages load fonts from elsewhere
      clientCredentials: { enabled: true },
      resourceIndicators: {
        defaultResource: () => "urn:mq",
        useGrantedResource: () => true,
        getResourceServerInfo: (_, resource) => ({ audience: resource.slice("urn:".length), scope: scopes.join(" "), accessTokenFormat: "jwt" }),
      },
    },
    ttl: { AccessToken: life, ClientCredentials: life },
  };
}

/** The provider's own login page. Ann gets all that was asked for, and a visitor no tag. */
async function interact(provider, request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, provider.issuer).searchParams.get("as");
  if (!accountId) {
    response.setHeader("Content-Type", "text/html");
    return response.end(["ann", "visitor", "nobody"].map((name) => `<p><a href="?as=${name}">As ${name}</a>`).join(""));
  }
  if (accountId === "nobody") return provider.interactionFinished(request, response, { error: "access_denied", error_description: "no such person" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  const withheld = scopes.filter((scope) => accountId !== "ann" && scope.includes("tag:")).join(" ");
  grant.addOIDCScope(params.scope);
  grant.addResourceScope("urn:mq", params.scope);
  if (withheld) grant.rejectResourceScope("urn:mq", withheld);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

async function main() {
  const { default: Provider } = await import(require.resolve("oidc-provider"));
  console.info = console.warn; // its notices are no answers
  let provider;
  const server = createServer((request, response) => {
    if (!provider) response.writeHead(503).end();
    else if (request.url.startsWith("/interaction/")) interact(provider, request, response).catch((error) => response.writeHead(500).end(String(error)));
    else provider.callback()(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  console.log(issuer);
  for await (const line of createInterface({ input: process.stdin })) {
    provider = new Provider(issuer, settings(JSON.parse(line)));
    console.log("ready");
  }
  process.exit();
}

main();
