import logging

from support import wait_for

from tfrl.system import activity


def test_a_silent_command_says_what_it_is_busy_with(monkeypatch, caplog):
    monkeypatch.setattr(activity, "_SILENT_SECONDS", 0.05)
    caplog.set_level(logging.INFO, "tfrl")
    with activity.heartbeat(), activity.activity("training"):
        with activity.activity("evaluating"):
            wait_for(lambda: "Still evaluating, after" in caplog.text)
        wait_for(lambda: "Still training, after" in caplog.text)
