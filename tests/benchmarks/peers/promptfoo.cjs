// Times promptfoo's runAssertions on each suite of a file. Arguments: FILE SECONDS.
const { assertions } = require("promptfoo");
const suites = require(process.argv[2]);

async function scoreCases(cases) {
  const scores = [];
  for (const { answer, assert } of cases) {
    const result = await assertions.runAssertions({
      test: { assert },
      providerResponse: { output: answer },
    });
    scores.push(result.score);
  }
  return scores;
}

async function measureCpuMicroseconds(cases) {
  const start = process.cpuUsage();
  let cpuMicroseconds = 0;
  let callCount = 0;
  for (; cpuMicroseconds < process.argv[3] * 1e6; callCount += cases.length) {
    await scoreCases(cases);
    const { user, system } = process.cpuUsage(start);
    cpuMicroseconds = user + system;
  }
  return cpuMicroseconds / callCount;
}

(async () => {
  const results = {};
  for (const [name, cases] of Object.entries(suites)) {
    await measureCpuMicroseconds(cases); // warms up the JIT
    results[name] = { cost: await measureCpuMicroseconds(cases), scores: await scoreCases(cases) };
  }
  console.log(JSON.stringify(results));
})();
