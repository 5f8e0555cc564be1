// Preloaded into a Node server that would listen on every address: it takes a free loopback port
// instead, and prints its URL.

const { Server } = require("node:net");
const { listen } = Server.prototype;

console.log = console.error; // the URL is all that stdout carries
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`http://127.0.0.1:${this.address().port}\n`));
};
