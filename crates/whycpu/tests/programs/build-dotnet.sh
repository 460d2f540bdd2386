#!/usr/bin/env bash
# Compiles Loads.cs into the current folder, for .NET 8 and later. The compiler alone is far quicker than `dotnet build`.
set -euo pipefail
sdk=$WHYCPU_TOOLS/dotnet/10/lib/dotnet
libraries=("$WHYCPU_TOOLS"/dotnet/8/lib/dotnet/shared/Microsoft.NETCore.App/*/*.dll)
DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$sdk/dotnet" "$sdk"/sdk/*/Roslyn/bincore/csc.dll -optimize -out:Loads.dll \
  "${libraries[@]/#/-r:}" "$(dirname "$0")/Loads.cs"
cat >Loads.runtimeconfig.json <<'END'
{"runtimeOptions": {
  "framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"},
  "rollForward": "Major",
  "configProperties": {"System.Globalization.Invariant": true}
}}
END
