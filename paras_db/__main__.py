from paras_db.cli import main

main()
