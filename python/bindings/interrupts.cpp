#include "interrupts.h"

#include <utility>

#include "bindings.h"

namespace tilery::python {
namespace {

volatile std::sig_atomic_t interrupted = 0;
void (*pythons_handler)(int) = nullptr;

void on_interrupt(int signal) {
  pythons_handler(signal);
  interrupted = 1;
}

// signal.signal() puts Python's own handler back, as a notebook does for each cell.
void stand_before_python() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
      (action.sa_flags & SA_SIGINFO) != 0)
    return;
  // Another library's handler may call the one that it replaced, which was this.
  if (pythons_handler && action.sa_handler != pythons_handler) return;
  const nb::module_ signals = nb::module_::import_("_signal");
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler"))) return;
  pythons_handler = std::exchange(action.sa_handler, on_interrupt);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

const volatile std::sig_atomic_t* watch_for_interrupts() {
  static unsigned long main_thread = 0;
  if (main_thread == 0)
    main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  if (PyThread_get_thread_ident() != main_thread) return nullptr;
  stand_before_python();
  interrupted = 0;
  // One that came while the kernel was being compiled has not been acted on yet.
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  return &interrupted;
}

}  // namespace tilery::python
