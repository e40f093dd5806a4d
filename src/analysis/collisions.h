// Two accesses touching one element, in the same or in different iterations.
#pragma once

#include "analysis/pair.h"

namespace tilery::analysis {

// Whether the accesses may meet whatever their subscripts, because arguments overlap.
bool overlap_anywhere(const ir::Op* first, const ir::Op* second);

// The rest is about two accesses of one array that does not overlap itself.

// Their meeting within one execution of `scope`, a block around both.
Event meeting(AccessMaps& maps, const ir::Op* first, const ir::Op* second, const ir::Block& scope);

// Their meeting in different iterations of one execution of `loop`, a For or Tile around both.
Event collision(AccessMaps& maps, const ir::Op* first, const ir::Op* second, const ir::Op* loop);

// Whether a look at the subscripts, without isl, rules that out.
bool plainly_apart(const ir::Op* first, const ir::Op* second, const ir::Op* loop);

// Whether a collision may depend on data, or on arithmetic that is not affine in the call being compiled.
bool depends_on_unknowns(AccessMaps& example, const ir::Op* first, const ir::Op* second);

// The earliest collision that surely happens in the call being compiled, whose maps are `example`.
std::optional<Witness> find_witness(AccessMaps& example, const ir::Op* first, const ir::Op* second, const ir::Op* loop,
                                    const ir::Ops (&indices)[2]);

}  // namespace tilery::analysis
