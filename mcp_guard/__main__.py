from mcp_guard.cli.main import main

raise SystemExit(main())
