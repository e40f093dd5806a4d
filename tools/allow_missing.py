"""Makes Tilery's undefined symbols weak, so that a module with parts still unwritten can be imported."""

import struct
import subprocess
import sys
from pathlib import Path

path = Path(sys.argv[1])
data = bytearray(path.read_bytes())
(table,) = struct.unpack_from("<Q", data, 0x28)
(count,) = struct.unpack_from("<H", data, 0x3C)
sections = [struct.unpack_from("<IIQQQQIIQQ", data, table + 64 * i) for i in range(count)]
symbols = next(section for section in sections if section[1] == 11)
names = sections[symbols[6]][4]
missing = []
with path.open("r+b") as file:
    for at in range(symbols[4], symbols[4] + symbols[5], 24):
        offset, kind, _, section = struct.unpack_from("<IBBH", data, at)
        name = data[names + offset : data.index(0, names + offset)].decode()
        if section == 0 and ("6tilery" in name or "bind_frontend" in name):
            missing.append(name)
            file.seek(at + 4)
            file.write(bytes([0x20 | kind & 0xF]))
if missing:
    print("Not defined yet (calling one crashes):", flush=True)
    subprocess.run(["c++filt", "-p", *missing], check=True)
