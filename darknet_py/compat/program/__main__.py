from darknet_py.compat.program import main

raise SystemExit(main())
