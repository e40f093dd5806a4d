// Tilery's C++ front end. See docs/cpp.md.
#pragma once

#include "tilery/functions.h"
#include "tilery/kernel.h"
