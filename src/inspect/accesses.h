// The access maps of a kernel as it was written, in the user's own names.
#pragma once

#include "inspect/points.h"
#include "ir/ir.h"

namespace tilery::inspect {

struct Described {
  std::string symbolic;  // For any call that the same variant serves.
  Points concrete;       // For this call.
  bool exact;            // Otherwise, `concrete` may hold more than happens.
};

struct AccessMap {
  bool writes;
  Source source;
  std::vector<std::string> indices;
  Described pairs;  // A concrete point is an iteration followed by an element.
};

struct ArrayAccesses {
  std::string name;
  std::vector<AccessMap> maps;
  Described read;
  Described written;
  Described touched;
};

struct NonAffine {
  std::string array;
  int axis;
  Source source;
  std::string reason;
};

struct Parameter {
  std::string name;
  std::string meaning;  // In Python.
  std::optional<int64_t> value;
};

struct Accesses {
  std::vector<ArrayAccesses> arrays;
  std::vector<NonAffine> non_affine;
  std::vector<Parameter> parameters;
};

// Of a function as the front end leaves it: its arguments, its results and its local arrays that have names.
Accesses accesses_of(const ir::Function& traced);

// What a report calls an array.
std::string name_of(const ir::Op* array);

// Arguments come first.
inline std::pair<bool, int> place_in_reports(const ir::Op* array) { return {!array->is(ir::Kind::Param), array->id}; }

// Whether the maps of the call being compiled may give an access more iterations or elements than it has.
bool is_approximate(const ir::Op* access, const analysis::Set& footprint);

}  // namespace tilery::inspect
