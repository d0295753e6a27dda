"""A program in xDSL's stencil dialect."""


def smoothing(low, high):
    """`@smooth`, which four times replaces each point by `left * left - right`."""

    def temp(step):
        return f"!stencil.temp<[{low + step},{high - step}]xf64>"

    field = f"!stencil.field<[{low},{high}]xf64>"
    body = f"%t0 = stencil.load %x : {field} -> {temp(0)}"
    for n in range(1, 5):
        body += f"""
          %new{n} = stencil.apply(%in{n} = %t{n - 1} : {temp(n - 1)}) -> ({temp(n)}) {{
            %l = stencil.access %in{n}[-1] : {temp(n - 1)}
            %r = stencil.access %in{n}[1] : {temp(n - 1)}
            %p = arith.mulf %l, %l : f64
            %s = arith.subf %p, %r : f64
            stencil.return %s : f64
          }}"""
        if n < 4:
            body += f"\n%t{n} = stencil.buffer %new{n} : {temp(n)} -> {temp(n)}"
    return f"""
        func.func @smooth(%x: {field}, %y: {field}) {{
          {body}
          stencil.store %new4 to %y(<[{low + 4}], [{high - 4}]>) : {temp(4)} to {field}
          func.return
        }}"""
