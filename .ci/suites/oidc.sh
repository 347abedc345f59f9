# OAuth 2 against a real OpenID provider, with the console's single sign-on in headless Chromium.
prepare() {
  command -v chromium >/dev/null || need_apt chromium
  need_npm oidc-provider@9.13.3
}

check() { NODE_PATH=$tools/oidc-provider-9.13.3/node_modules go test -tags browser,oidc -run TestOIDC ./integration/browser/; }
