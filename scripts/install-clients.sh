#!/bin/sh
# Installs the agent clients that `pytest -m clients` runs under .tools/clients. Run install-interop.sh first.
# They are not put on PATH: the tests start them by their place here, and only in a sandbox.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
wanted=$root/tests/real_clients/package.json
prefix=$root/.tools/clients
modules=$prefix/node_modules
PATH=$root/.tools/bin:$PATH

say() { echo "install-clients: $*" >&2; }
fail() { say "$@" && exit 1; }

# link NAME PROGRAM
link() {
    [ -x "$modules/$2" ] || fail "npm did not install $2. Remove $prefix and run this again."
    ln -sf "../node_modules/$2" "$prefix/bin/$1"
}

unshare --map-root-user --net true 2>/dev/null ||
    fail "the clients run only in a network namespace, which takes Linux, unshare and user namespaces."

# The stamp is written last, so that an install that was interrupted is done again.
cmp -s "$wanted" "$prefix/installed" && exit 0

say "installing the clients from npm"
mkdir -p "$prefix/bin"
cp "$wanted" "$prefix/"
# Their install scripts would start the clients, and touch the user's own files. They only put links in place.
npm install --prefix "$prefix/" --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error
platform=$(node -p 'process.platform + "-" + process.arch')
link claude "@anthropic-ai/claude-code-$platform/claude"
link cline "@cline/cli-$platform/bin/cline"
link codex @openai/codex/bin/codex.js
link gemini @google/gemini-cli/bundle/gemini.js
link opencode "opencode-$platform/bin/opencode"
cp "$wanted" "$prefix/installed"
