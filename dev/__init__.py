"""Throwaway servers on loopback, for the demo, the tests and the benchmark. None of this is in the wheel."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LOCAL = ROOT / ".local"  # ignored by git: installed servers, and the demo's Airflow home
