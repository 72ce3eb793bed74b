from surreal_async.cli import main

main()
