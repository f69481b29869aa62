// Portkey's gateway has no option for its address, and would listen on every interface.
const { Server } = require("node:http");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, _host, callback) {
  this.keepAliveTimeout = 600_000;
  return listen.call(this, port, "127.0.0.1", callback);
};
