// A function of Tensors and Scalars, compiled for the Views and numbers that it is called with.
#pragma once

#include <span>
#include <tuple>

#include "tilery/value.h"

namespace ty {

struct Options {
  std::string target{};  // As in Python; by default, where the arrays are.
  bool reorder = true;
};

namespace detail {

struct Parameter {
  DType dtype;
  int rank = -1;  // Negative for a number.
  bool is_const = false;
};

class TILERY_API Dispatcher {
 public:
  using Function = std::function<std::vector<Value>(const std::vector<Value>&)>;

  Dispatcher(Function function, std::vector<Parameter> parameters, Options options, Line line);

  // Each argument and result is a TyArray or a number. Returns the device that it ran on.
  Device call(const void* const* arguments, std::span<const Device> devices, void* const* results, void* stream) const;
  // Takes over a result's owner.
  static std::shared_ptr<void> owner_of(const TyArray& result);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

template <class Traced>
struct Outside;

template <class T>
struct Outside<Scalar<T>> {
  static_assert(std::is_arithmetic_v<T>, "a Scalar is a bool, an integer, a float or a double");
  using Type = T;
  using Raw = T;
  static constexpr Parameter kParameter{dtype_of<T>()};
  static const void* address(const T& number) { return &number; }
  static Device device(const T& /*number*/) { return Device::Cpu; }
  static T from(T number, Device /*device*/) { return number; }
};

template <class T, int Rank>
struct Outside<Tensor<T, Rank>> {
  using Type = View<T, Rank>;
  using Raw = TyArray;
  static constexpr Parameter kParameter{dtype_of<T>(), Rank, std::is_const_v<T>};
  static const void* address(const Type& view) { return &view.raw(); }
  static Device device(const Type& view) { return view.device(); }
  static Type from(const TyArray& array, Device device) { return {array, device, Dispatcher::owner_of(array)}; }
};

template <class Result>
struct Results {
  using Tuple = std::tuple<Result>;
};
template <class... Each>
struct Results<std::tuple<Each...>> {
  using Tuple = std::tuple<Each...>;
};
template <>
struct Results<void> {
  using Tuple = std::tuple<>;
};

template <class Signature>
struct SignatureOf;
template <class Result, class... Parameters>
struct SignatureOf<std::function<Result(Parameters...)>> {
  using Type = Result(std::remove_cvref_t<Parameters>...);
};

}  // namespace detail

template <class Signature>
class Kernel;

// The function returns nothing, a Tensor, a Scalar or a tuple of them. Any number of threads may call it.
template <class Result, class... Parameters>
class Kernel<Result(Parameters...)> {
  using Tuple = detail::Results<Result>::Tuple;

 public:
  explicit Kernel(std::function<Result(Parameters...)> function, Options options = {}, Line line = Line::current())
      : dispatcher_(
            [function = std::move(function)](const std::vector<Value>& values) {
              return record(function, values, std::index_sequence_for<Parameters...>());
            },
            {detail::Outside<Parameters>::kParameter...}, std::move(options), line) {}

  auto operator()(const detail::Outside<Parameters>::Type&... arguments) const { return on(nullptr, arguments...); }

  // On a CUDA stream, which must outlive the results.
  auto on(void* stream, const detail::Outside<Parameters>::Type&... arguments) const {
    auto all = call(static_cast<Tuple*>(nullptr), stream, arguments...);
    if constexpr (std::is_same_v<Result, Tuple>) {
      return all;
    } else if constexpr (!std::is_void_v<Result>) {
      return std::get<0>(std::move(all));
    }
  }

 private:
  template <size_t... K>
  static std::vector<Value> record(const std::function<Result(Parameters...)>& function,
                                   [[maybe_unused]] const std::vector<Value>& values, std::index_sequence<K...> /*k*/) {
    if constexpr (std::is_void_v<Result>) {
      function(values[K]...);
      return {};
    } else {
      return std::apply([](const auto&... each) { return std::vector<Value>{each...}; }, Tuple(function(values[K]...)));
    }
  }

  template <class... Each>
  auto call(std::tuple<Each...>* /*types*/, void* stream, const detail::Outside<Parameters>::Type&... arguments) const {
    const std::array<const void*, sizeof...(Parameters)> addresses{detail::Outside<Parameters>::address(arguments)...};
    const std::array<Device, sizeof...(Parameters)> devices{detail::Outside<Parameters>::device(arguments)...};
    return std::apply(
        [&](auto&&... raw) {
          const std::array<void*, sizeof...(Each)> places{&raw...};
          [[maybe_unused]] const Device device = dispatcher_.call(addresses.data(), devices, places.data(), stream);
          return std::tuple<typename detail::Outside<Each>::Type...>(detail::Outside<Each>::from(raw, device)...);
        },
        std::tuple<typename detail::Outside<Each>::Raw...>());
  }

  detail::Dispatcher dispatcher_;
};

template <class Function>
using SignatureFor = detail::SignatureOf<decltype(std::function(std::declval<Function>()))>::Type;

template <class Function>
Kernel(Function) -> Kernel<SignatureFor<Function>>;
template <class Function>
Kernel(Function, Options) -> Kernel<SignatureFor<Function>>;

}  // namespace ty
