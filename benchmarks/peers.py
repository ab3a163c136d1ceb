"""The real peers, in an environment of their own."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".tools" / "peers"
PEERS = ["lm-eval[hf,api]==0.4.13", "inspect-ai==0.3.298", "openai"]


def peer(program: str) -> Path:
    """Installs them on first use, with the torch and transformers that recbench has."""
    wanted = [*PEERS, *(f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "transformers"))]
    stamp = FOLDER / "installed"
    if not stamp.is_file() or stamp.read_text().split() != wanted:
        print(f"Installing {', '.join(wanted)} in {FOLDER} (about 2 GB).", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", FOLDER], check=True)
        subprocess.run([FOLDER / "bin/pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text("\n".join(wanted))
    return FOLDER / "bin" / program
