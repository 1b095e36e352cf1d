// server-everything listens on every interface and has no option to change that, while one of
// its tools returns the environment. Preloading this keeps it on 127.0.0.1.

import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (port, onListening) {
  return listen.call(this, port, "127.0.0.1", onListening);
};
