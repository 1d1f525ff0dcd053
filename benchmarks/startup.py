"""How soon the command line answers."""

from benchmarks._harness import print_table, time_command


def main() -> None:
    commands = ["--help", "--version", "mine --help"]
    rows = (
        (f"`knockon {words}`", min(time_command(*words.split())[0] for _ in range(7))) for words in commands
    )
    print_table("Start-up", ["command", "seconds"], rows)


if __name__ == "__main__":
    main()
