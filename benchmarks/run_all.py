"""Run every benchmark, or those named (such as `auto cubes`), one at a time. Prints Markdown tables."""

import subprocess
import sys
from pathlib import Path

scripts = {
    path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))
}
failed = []
for name in sys.argv[1:] or scripts:
    print(f"\n## {name}\n\n| Job | Measured | Target |\n|---|---|---|", flush=True)
    if subprocess.run([sys.executable, scripts[name]], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
