"""Run the named benchmarks, or all but the long soak and failover runs, each in a process of its own."""

import pkgutil
import subprocess
import sys

import benchmarks

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_"]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(NAMES)}")
chosen = sys.argv[1:] or [name for name in NAMES if name not in ("soak", "failover")]
runs = [subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]) for name in chosen]
sys.exit(any(run.returncode for run in runs))
