"""`rowgate test`."""

from typer import Exit

from rowgate.cli.arguments import PipelineNames
from rowgate.errors import ConfigError, RowgateError
from rowgate.terminal import exiting_on_error, say


def test(pipelines: PipelineNames = None) -> None:
    """Try the rules and the mapping on the rows in tests.yaml, with no connection."""
    from rowgate.authoring.check import every_pipeline
    from rowgate.authoring.config_tests import run_tests, tests_beside
    from rowgate.config.loader import locate, pipeline_name

    with exiting_on_error():
        suites = {config: tests_beside(config) for config in map(locate, every_pipeline(pipelines or []))}
        if not any(suites.values()):
            raise ConfigError("there is no tests.yaml beside the config. Write one, with `given` and `expect` rows.")
        exit_code = 0
        for config, tests in suites.items():
            name = pipeline_name(config)
            try:
                results = run_tests(config, tests) if tests else {}
            except RowgateError as error:
                say(f"{name}: not tested", "red")
                for problem in str(error).split("\n"):
                    say(f"  {problem}", err=True)
                exit_code = max(exit_code, error.exit_code)
            else:
                exit_code = max(exit_code, _show(name, results))
    raise Exit(exit_code)


def _show(name: str, results: dict[str, list[str]]) -> int:
    failed = {title: differences for title, differences in results.items() if differences}
    outcome = f"{len(results) - len(failed)} passed" + f", {len(failed)} failed" * bool(failed)
    say(f"{name}: {outcome if results else 'no tests'}", "red" if failed else "green" if results else "yellow")
    for title, differences in failed.items():
        say(f"  {title}")
        for difference in differences:
            say(f"    {difference}")
    return int(bool(failed))
