// Spins in outer, middle and inner for so many seconds of CPU time. Too few calls to be inlined.
function inner(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum + Math.imul(i, i)) | 0;
  return sum;
}

function middle(n) {
  return inner(n) + 1;
}

function outer(n) {
  return middle(n) + 1;
}

console.error("ready", process.pid);
const end = process.cpuUsage().user + 1e6 * process.argv[2];
while (process.cpuUsage().user < end) outer(2e7);
