// Loaded into each test file of `node --test`. See node_tests.py.
const notes = process.env.MCP_LAYERS_UNFINISHED;
if (notes && process.env.NODE_TEST_CONTEXT) {
  // What the tests themselves start is left alone.
  delete process.env.MCP_LAYERS_UNFINISHED;
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/ ?--require "[^"]*node_tests\.cjs"/, "");

  const tests = [];
  let ranOutOfWork = false;
  const init = (id, type, trigger, resource) => resource.constructor?.name === "Test" && tests.push(resource);
  require("node:async_hooks").createHook({ init }).enable();
  const isOver = (test) => test && (test.endTime !== null || test.filtered || isOver(test.parent));
  process.on("beforeExit", () => (ranOutOfWork = true));
  process.on("exit", () => {
    const left = ranOutOfWork ? [] : tests.filter((test) => test.parent && !isOver(test));
    if (left.length) {
      const file = require("node:path").basename(process.argv[1]);
      const names = left.slice(0, 5).map((test) => JSON.stringify(test.name));
      require("node:fs").appendFileSync(notes, `${file} exited before these tests had ended: ${names.join(", ")}\n`);
    }
  });
}
