"""The engine. `chain` has the one chain of steps, which `runner`, `tasks`, `preview` and the pipe commands all use."""
