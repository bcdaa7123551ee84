from tfrl.cli.main import run

run()
