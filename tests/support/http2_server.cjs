// Takes pushes over Node's own HTTP/2, and prints a line for each. http2_server.py describes the options.
const fs = require("node:fs");
const http2 = require("node:http2");

const { port, pem, streams, take, fault, code, always } = JSON.parse(process.argv[2]);
const key = fs.readFileSync(pem);
const server = http2.createSecureServer({ key, cert: key, settings: { maxConcurrentStreams: streams } });
const sockets = new Set();
const sessions = new Set();

const print = (line) => fs.writeSync(1, `${line}\n`); // at once, so that it is there before the answer
const ignore = () => {};
const cut = (some) => some.forEach((socket) => socket.resetAndDestroy());

function answer(stream) {
  if (!stream.closed && !stream.destroyed) stream.respond({ ":status": 200 }, { endStream: true });
}

server.on("connection", (socket) => {
  sockets.add(socket);
  socket.on("close", () => sockets.delete(socket));
});

server.on("session", (session) => {
  const isFaulty = always || sessions.size === 0;
  let taken = 0;
  sessions.add(session);
  print("connection");
  session.on("error", ignore);
  session.on("stream", (stream, headers) => {
    stream.on("error", ignore);
    if (fault === "refuse") return stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    if (isFaulty && taken === take) return;
    print(`push ${headers[":path"].split("/").pop()}`);
    taken += 1;
    stream.resume();
    if (isFaulty && taken === take) {
      if (fault.includes("goaway")) session.goaway(code, stream.id, Buffer.from('{"reason":"Shutdown"}'));
      if (fault.includes("cut")) {
        const open = [...sockets];
        session.ping(() => cut(open)); // The reply shows that the client has read what came before.
      };
    }
    // The delay keeps streams open across the GOAWAY.
    if (!(isFaulty && fault.includes("cut"))) stream.on("end", () => setTimeout(answer, take ? 20 : 0, stream));
  });
});

process.on("SIGHUP", () => sessions.forEach((session) => session.close()));
process.on("SIGUSR2", () => cut(sockets));
server.listen(port, "127.0.0.1", () => print("listening"));
