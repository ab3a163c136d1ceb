"""The command line. The command is chosen before Hydra sees the arguments, and imports what it needs."""

import sys

import recbench

COMMANDS = {
    "plan": "the calls, tokens, cost and power of a study, without running it",
    "rerun": "run a frozen protocol again, or name what drifted",
    "verify": "check a study or a published result",
    "compare": "pair two sets of per-item results",
    "power": "the items that an effect or a margin needs, or what a size can show",
    "history": "the lineage of protocols, with results",
    "report": "write a study's report as HTML, Markdown or CSV",
    "log": "log a saved study to MLflow",
    "ui": "open MLflow on the right store",
    "list": "the choices in each group",
    "doctor": "what is installed and reachable",
}
HELP = f"""\
recbench: find out whether one LLM system can replace another.

Run a study:
  recbench +experiment=smoke                      one item through the whole path
  recbench +experiment=holdout_v7                 the recovery holdout
  recbench -m system=raw,entroly budget=300,600   an ad hoc sweep
  recbench -m prompt=answer_only,step_by_step family=arithmetic
  recbench -m system=raw,bm25 family=records family.path=logs.csv
  recbench -m system=raw,bm25 phase=holdout family.n=200 policy.margin=0.1 policy.stop_early=true
  recbench +experiment=holdout_v7 model=ollama model.name=qwen2.5:1.5b
  recbench +experiment=holdout_v7 hydra/launcher=submitit_slurm

Commands (each takes --help):
{chr(10).join(f"  {name:9}{text}" for name, text in COMMANDS.items())}

Options of a run:
  -m, --multirun      sweep over comma-separated values, which happens without it too
  -c, --cfg job       print the resolved config and stop; `hydra` and `all` show Hydra's own settings
  -p, --package KEY   with --cfg, print only that part
  --resolve           with --cfg, resolve the interpolations in Hydra's settings too
  -i, --info [TOPIC]  print how Hydra composes the first cell, and stop
  -cd, --config-dir   another folder of configs, besides ./conf
  -cn, --config-name  another primary config than `config`
  -sc install=bash    tab completion: eval "$(recbench -sc install=bash)"
  --version

Exit codes: 0 complete and intact; 1 execution errors, a stopped run or not intact; 2 bad config or input;
3 a regression gate failed; 130 interrupted, and the same command resumes."""


def main() -> int:
    arguments = sys.argv[1:]
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    if (not command and {"-h", "--help"} & set(arguments)) or arguments in ([], ["help"]):
        print(HELP)
        return 0
    if arguments == ["--version"]:
        print(f"recbench {recbench.__version__}")
        return 0
    from recbench.cli.command import run_command

    return run_command(command, arguments[1:] if command else arguments)
