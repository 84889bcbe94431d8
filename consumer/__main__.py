from consumer.cli.main import main

main()
