SELECT
    "Summons Number"       AS summons,
    "Registration State"   AS state,
    upper("Vehicle Make")  AS make,
    "Violation Location"   AS precinct,
    "Violation Code"       AS code,
    codes.description      AS violation,
    codes.fine
FROM input
LEFT JOIN codes ON codes.code = "Violation Code"
WHERE "Registration State" IS DISTINCT FROM '99'  -- 99 means that the state is unknown
ORDER BY summons
