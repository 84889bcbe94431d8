from consumer.cli.main import program

program()
