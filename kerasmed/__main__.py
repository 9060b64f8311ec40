from kerasmed.cli import main

raise SystemExit(main())
