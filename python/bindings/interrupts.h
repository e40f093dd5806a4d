// Lets Ctrl-C stop a kernel that the main thread runs without the GIL.
#pragma once

#include <csignal>

namespace tilery::python {

// A flag for TyCall.stop, which a SIGINT will set if Python is sure to raise KeyboardInterrupt for it. Null on other
// threads. Needs the GIL.
const volatile std::sig_atomic_t* watch_for_interrupts();

}  // namespace tilery::python
