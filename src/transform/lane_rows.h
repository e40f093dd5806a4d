// Accesses at places that each lane computes for itself, such as a particle's cell. Neighbouring elements there form a
// row, which a lane moves as one short vector: far quicker than a gather or a scatter for each element.
#pragma once

#include "ir/builder.h"

namespace tilery::transform {

// The `count` elements from each lane's offset on, as one vector for each. `mask` may be null; some lane is live.
ir::Ops gather_rows(ir::Builder& b, ir::Op* array, ir::Op* offsets, int count, ir::Op* mask);

// Updates in which lanes may meet, so that the lanes must take turns.
class LaneUpdates {
 public:
  // `offsets` and `value` may be scalars. The offsets are `base + shift`; rows are found among those of one base.
  void add(const ir::Op* update, ir::Op* array, ir::Op* base, int64_t shift, ir::Op* value);
  // One loop over the lanes makes all the updates so far.
  void flush(ir::Builder& b, int lanes, ir::Op* mask);

 private:
  struct Row {
    const ir::Op* update;
    ir::Op* array;
    ir::Op* base;
    int64_t shift;
    ir::Ops values;
  };
  std::vector<Row> rows_;
};

}  // namespace tilery::transform
